# Rscript ranger_held_out.R FOLDER: from its rows.csv, writes the test rows' predictions.csv under ranger's defaults.
folder <- commandArgs(trailingOnly = TRUE)[1]
rows <- read.csv(file.path(folder, "rows.csv"), stringsAsFactors = TRUE, na.strings = character())
is_test <- rows$is_test == 1
x <- rows[!names(rows) %in% c("y", "is_test")]
forest <- ranger::ranger(x = x[!is_test, ], y = rows$y[!is_test], probability = is.factor(rows$y), seed = 1, verbose = FALSE)
found <- predict(forest, x[is_test, ])$predictions
if (is.factor(rows$y)) found <- found[, levels(rows$y)]
write.csv(found, file.path(folder, "predictions.csv"), row.names = FALSE)
