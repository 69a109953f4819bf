"""`open_runtime` and `connect`: a store, its socket, dal's readers and the workers, as one.

May import `server` and the layers below it.
"""

# However a runtime is reached, its records and errors have their public names.
from perdure.api import records as records
