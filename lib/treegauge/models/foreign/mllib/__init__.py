"""MLlib models and pipelines, which answer in the JVM and so take DataFrames."""
