// Implements Group with a Python object that carries the messages. That object follows the protocol
// `Group` in cistern/_groups.py.
#pragma once

#include <pybind11/pybind11.h>

#include "libckpt/base/group.hpp"

namespace cistern::ckpt {

/// Collective. The caller must hold the GIL. An exception that `carrier` raises later propagates
/// through the callers of the group.
std::unique_ptr<Group> make_python_group(pybind11::object carrier);

}  // namespace cistern::ckpt
