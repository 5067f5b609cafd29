"""Each chart, defined once in Vega or Vega-Lite, for the report and for `result.plot`."""
