"""The compiler for Google Cloud, which finds the cheapest machines that meet a request and lowers the task to them."""
