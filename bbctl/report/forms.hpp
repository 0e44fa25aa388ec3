// Formats a report as text, JSON or HTML. The code is in text.cpp, json.cpp and html.cpp.
#pragma once

#include "bbctl/report/analysis.hpp"

namespace cistern::report {

std::string as_text(const Analysis& analysis);
std::string as_json(const Analysis& analysis);
/// Returns one self-contained page, which has no script and loads nothing.
std::string as_html(const Analysis& analysis);

}  // namespace cistern::report
