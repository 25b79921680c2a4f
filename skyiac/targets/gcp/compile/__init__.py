"""Google Cloud: from a request to the cheapest machines that meet it, and from those to what the component makes."""

from skyiac.targets.gcp.compile.target import Gcp

TARGET = Gcp()
