"""The compiler for Google Cloud, which finds the cheapest machines that meet a request and lowers the task to them."""

from skyiac.targets.gcp.compile.target import Gcp

TARGET = Gcp()
