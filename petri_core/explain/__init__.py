"""Why a model answers as it does: heat maps, similar plates, and what its kernels respond to."""
