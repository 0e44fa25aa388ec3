#include "bbd/coordinator/slurm_lists.hpp"

#include "common/text.hpp"
#include "common/units.hpp"

namespace cistern::coordinator {

std::vector<uint32_t> numbers_in(std::string_view list) {
  std::vector<uint32_t> numbers;
  for (const std::string_view range : split(list, ',')) {
    const auto first = parse_count(split(range, '-').front());
    const auto last = parse_count(split(range, '-').back());
    if (!first || !last) continue;
    for (uint32_t number = *first; number <= *last; ++number) numbers.push_back(number);
  }
  return numbers;
}

std::vector<std::string> gpus_in(std::string_view gres) {
  constexpr std::string_view kIndices = "(IDX:";
  std::vector<std::string> gpus;
  for (const std::string_view entry : split(gres, ')')) {
    const size_t indices = entry.find(kIndices);
    const std::string_view name = split(entry.substr(0, indices), ',').back();
    if (indices == std::string_view::npos || split(name, ':').front() != "gpu") continue;
    for (const uint32_t index : numbers_in(entry.substr(indices + kIndices.size())))
      gpus.push_back(std::to_string(index));
  }
  return gpus;
}

}  // namespace cistern::coordinator
