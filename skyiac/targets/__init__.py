"""The places that skyiac can deploy to, one folder for each. Their parts are imported on first use."""

TARGET_NAMES = (
    "local",
    "kubernetes",
    "ssh",
    "nebius",
    "runpod",
    "gcp",
)  # fmt: skip
