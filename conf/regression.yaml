# What does a flat rent for? A numeric label, on made-up rows.
input:
  paths: [data/rents.tsv]
  label: rent
model:
  l2: 0.0005
iterations: 200
