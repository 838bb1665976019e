"""The files of an output folder, for those who write, read and clear them. See docs/output.md."""

JOB_FILE = "job.yaml"
METRICS_FILE = "metrics.jsonl"
SUMMARY_FILE = "summary.json"
MODEL_FILE = "model.safetensors"
DETAILS_FILE = "details.json"
REPORT_FILE = "report.html"
SUCCESS_FILE = "_SUCCESS"
