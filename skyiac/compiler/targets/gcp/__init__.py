"""Google Cloud: from a request to the cheapest machines that meet it, and from those to what the component makes."""

from skyiac.compiler.targets.gcp.target import Gcp

TARGET = Gcp()
