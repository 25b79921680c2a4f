"""Google Cloud's resources, through pulumi-gcp."""
