# Rscript ranger.R TABLE.parquet TREES: prints the OOB R², or the share of right classes.
arguments <- commandArgs(trailingOnly = TRUE)
table <- as.data.frame(arrow::read_parquet(arguments[1]))
table[] <- lapply(table, function(column) if (is.character(column)) addNA(factor(column), ifany = TRUE) else column)
forest <- ranger::ranger(
  x = table[names(table) != "y"], y = table$y, num.trees = as.integer(arguments[2]), importance = "permutation",
  respect.unordered.factors = "order", num.threads = parallel::detectCores(), write.forest = FALSE, verbose = FALSE,
  seed = 1
)
cat(if (is.factor(table$y)) 1 - forest$prediction.error else forest$r.squared, "\n")
