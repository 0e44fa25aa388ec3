#include "bbd/coordinator/slurm/slurm_lists.hpp"

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace cistern::coordinator {
namespace {

/// Splits a list at its commas, leaving out what is in brackets.
std::vector<std::string> entries_of(std::string_view list) {
  std::string plain;
  for (const std::string_view part : split(list, ')')) plain += split(part, '(').front();
  std::vector<std::string> entries;
  for (const std::string_view entry : split(plain, ',')) {
    if (!entry.empty()) entries.emplace_back(entry);
  }
  return entries;
}

}  // namespace

std::string count_in(std::string_view list, std::string_view gres) {
  for (const std::string& entry : entries_of(list)) {
    if (split(entry, ':').front() == gres) return std::string(split(entry, ':').back());
  }
  return {};
}

std::string with_count(std::string_view list, std::string_view gres, std::string_view count) {
  std::vector<std::string> entries = entries_of(list);
  std::erase_if(entries,
                [&](const std::string& entry) { return split(entry, ':').front() == gres; });
  entries.push_back(fmt::format("{}:{}", gres, count));
  return join(entries, ",");
}

std::vector<uint32_t> numbers_in(std::string_view list) {
  std::vector<uint32_t> numbers;
  for (const std::string_view range : split(list, ',')) {
    const auto first = parse_count(split(range, '-').front());
    const auto last = parse_count(split(range, '-').back());
    if (!first || !last || *last > UINT16_MAX) continue;
    for (uint32_t number = *first; number <= *last; ++number) numbers.push_back(number);
  }
  return numbers;
}

std::vector<CpuLine> cpu_lines_in(std::string_view shown) {
  constexpr std::string_view kNodes = "Nodes=";
  constexpr std::string_view kCpus = "CPU_IDs=";
  std::vector<CpuLine> found;
  for (const std::string_view line : split(shown, '\n')) {
    const std::vector<std::string_view> words = split(trim(line), ' ');
    if (words.size() < 2 || !words[0].starts_with(kNodes) || !words[1].starts_with(kCpus)) continue;
    found.push_back(
        {std::string(words[0].substr(kNodes.size())), numbers_in(words[1].substr(kCpus.size()))});
  }
  return found;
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
