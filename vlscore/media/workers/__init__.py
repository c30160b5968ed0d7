"""Files are decoded in worker processes, which can be killed and which import no torch."""
