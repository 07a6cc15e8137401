"""The most that one request to the explorer may bring or spend. The other commands go further."""

UPLOAD_BYTES = 32 << 20
UNPACKED_BYTES = 128 << 20
REQUEST_BYTES = 1 << 20
STATES = 30_000
MEMORY = "512MB"
DRAWS = 10_000_000
QUERY_SECONDS = 10.0
RERUNS = 100
RERUN_SECONDS = 30.0
ARMS = 6
AB_DRAWS = 1_000_000
