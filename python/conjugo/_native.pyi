# The build generates this module from the C ABI.
from typing import Any

ffi: Any
lib: Any
