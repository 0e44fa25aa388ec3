// A report in each of its forms, a file each.
#pragma once

#include "bbctl/report/analysis.hpp"

namespace cistern::report {

std::string as_text(const Analysis& analysis);
std::string as_json(const Analysis& analysis);
/// One page, with no script, that loads nothing.
std::string as_html(const Analysis& analysis);

}  // namespace cistern::report
