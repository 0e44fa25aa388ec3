// What ckpt_open_with's options and the environment say about a checkpoint.
#pragma once

#include "common/control/checkpoint_protocol.hpp"
#include "common/result.hpp"

namespace cistern::ckpt {

struct Options {
  OpenStream request;
  bool fresh = false;
};

Result<Options> read_options(const std::string& name, std::string_view text);

}  // namespace cistern::ckpt
