"""Each kind of request, with its right answer. The sweep and the soak both run these.

An errand gets a Visit, whose member has an open session. It passes the request in question to
`visit.attempt`, which may fail it and try again. Whatever it stores is freed for it afterwards.
"""

from fault.errands import compute, inference, standard  # noqa: F401 - they fill the table
from fault.errands.visit import ERRANDS as ERRANDS
