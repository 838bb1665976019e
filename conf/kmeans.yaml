# Four kinds of flats, on made-up rows. Every column is a coordinate.
program: kmeans
input:
  paths: [data/rents.tsv]
model:
  k: 4
