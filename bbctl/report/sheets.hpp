// What the text and the page both show: a report's titles and tables. All of it is printable.
#pragma once

#include "bbctl/report/analysis.hpp"

namespace cistern::report {

struct Sheet {
  std::string title;
  /// The first column is a name, and the others are figures.
  std::vector<std::string> heading{};
  std::vector<std::vector<std::string>> rows{};
  std::string note{};
};

/// "job 42 'name' of user: drained", and a sentence on which run this is, and how long.
std::string title_of(const Analysis& analysis);
std::string subtitle_of(const Analysis& analysis);

Sheet node_sheet(const Analysis& analysis);
Sheet read_sheet(const Analysis& analysis);
Sheet wait_sheet(const Analysis& analysis);
Sheet phase_sheet(const Analysis& analysis);
Sheet checkpoint_sheet(const Analysis& analysis);

/// A part of a buffer's life that it has begun.
struct PhaseSpan {
  const char* name;
  int64_t from_ns;
  int64_t to_ns;
};
std::vector<PhaseSpan> phases_of(const Analysis& analysis);

}  // namespace cistern::report
