# Writes the made-up files in this folder: Rscript write.R
library(haven)

visits <- tibble::tibble(
  id = c("007", "008", "Zo\u00eb", NA),
  stage = factor(c("mild", NA, "grave", "none"), c("none", "mild", "grave"), ordered = TRUE),
  site = factor(c("b", "a", "b", NA), c("b", "a")),
  seen = as.Date(c("2011-03-04", NA, "1950-12-31", "2012-01-01")),
  scanned = as.POSIXct(c("2011-03-04 00:30", NA, NA, NA), tz = "Asia/Tokyo"),
  wait = as.difftime(c(1, NA, 0.5, 2), units = "weeks"),
  slept = hms::hms(hours = c(6, NA, 12, 36)),
  smokes = c(TRUE, NA, FALSE, TRUE),
  visit = 1:4,
  mmse = structure(c(29, NA, 21.5, 30), label = "Mini-Mental State"),
  sex = labelled(c(1, 2, tagged_na("a"), 1), c(Male = 1, Female = 2, Refused = tagged_na("a")), "Sex"),
  pain = labelled_spss(c(1, 9, -2, 3), c(Unknown = 9), na_values = 9, na_range = c(-Inf, -1)),
  arm = labelled(c("p", "d", "p", "d"), c(Placebo = "p", Drug = "d"))
)
saveRDS(visits, "visits.rds")
shout <- function(x) toupper(x)
threshold <- 26
save(visits, shout, threshold, file = "visits.RData", compress = "xz")

named <- data.frame(age = c(70L, NA), row.names = c("s1", "s2"))
named$scaled <- scale(c(1, 3), scale = FALSE)
named$pairs <- matrix(1:4, 2)
save(named, file = "named.rda", version = 2, compress = "bzip2")
save(visits, named, file = "two.rda")
saveRDS(threshold, "number.rds", compress = FALSE)
saveRDS(data.table::data.table(seen = data.table::as.IDate("2011-03-04"), x = 1.5), "fast.rds")

sas <- data.frame(id = c("a", "b"), sex = c(2, 1), seen = as.Date(c("2011-03-04", NA)))
attr(sas$sex, "format.sas") <- "SEXF"
attr(sas$sex, "label") <- "Sex"
suppressWarnings(write_sas(sas, "visits.sas7bdat"))
