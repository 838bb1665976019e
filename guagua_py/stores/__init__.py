"""Files by their address: local, or on HDFS, WebHDFS or S3."""
