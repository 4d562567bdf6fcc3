__version__ = "0.1.0"
from .backend.enums import *
from .backend.frontend_enums import *
from .backend.device import DeviceProperties
from .descriptors.tensor import *
from .descriptors.convolution import *
from .descriptors.pointwise import *
from .descriptors.matmul import *
from .descriptors.reduction import *
from .descriptors.resample import *
from .descriptors.rng import *
from .operations.builder import *
from .operations.graph import *
