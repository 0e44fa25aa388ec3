// A Group whose messages are carried by a Python object: see Group in cistern/_groups.py.
#pragma once

#include <pybind11/pybind11.h>

#include "libckpt/base/group.hpp"

namespace cistern::ckpt {

/// Collective. The GIL must be held. What the object raises passes through the group's callers.
std::unique_ptr<Group> make_python_group(pybind11::object carrier);

}  // namespace cistern::ckpt
