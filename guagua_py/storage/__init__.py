"""This package reads and writes files by address: on the local disk, HDFS, WebHDFS or S3."""
