// Builds the titles and tables that both the text and the HTML report show. All of their text has
// been through printable().
#pragma once

#include "bbctl/report/analysis.hpp"

namespace cistern::report {

/// One table of a report, with its title and a note below it.
struct Sheet {
  std::string title;
  /// The first column is a name, and the others are figures.
  std::vector<std::string> heading{};
  std::vector<std::vector<std::string>> rows{};
  std::string note{};
};

/// Returns a title such as "job 42 'name' of user: drained".
std::string title_of(const Analysis& analysis);
/// Returns a sentence or two on which run this is, and how long it took.
std::string subtitle_of(const Analysis& analysis);

Sheet node_sheet(const Analysis& analysis);
Sheet read_sheet(const Analysis& analysis);
Sheet wait_sheet(const Analysis& analysis);
Sheet phase_sheet(const Analysis& analysis);
Sheet checkpoint_sheet(const Analysis& analysis);

/// One phase of a buffer's life cycle, and when it began and ended.
struct PhaseSpan {
  const char* name;
  int64_t from_ns;
  int64_t to_ns;
};
/// Returns the phases that the buffer has begun, in order.
std::vector<PhaseSpan> phases_of(const Analysis& analysis);

}  // namespace cistern::report
