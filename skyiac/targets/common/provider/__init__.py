"""What a cloud VM needs beside itself, whichever cloud made it."""
