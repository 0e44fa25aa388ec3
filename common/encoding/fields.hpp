// Visits the fields of a plain struct, so that wire.hpp and tagged.hpp can encode it without a
// schema. Boost.PFR does this, but Debian 12's own Boost is too old to have it.
#pragma once

#include <boost/preprocessor/repetition/enum_params.hpp>
#include <boost/preprocessor/repetition/repeat_from_to.hpp>
#include <cstddef>
#include <cstdlib>
#include <type_traits>
#include <utility>

namespace cistern {
namespace detail {

#define CISTERN_FIELDS_LIMIT 33

/// Initialises a field of any type, in an expression that is never evaluated.
template <size_t>
struct AnyField {
  template <class T>
  operator T() const&& {  // NOLINT(google-explicit-constructor)
    std::abort();
  }
};

/// Finds the largest number of initialisers that T accepts. It counts downwards, since too few
/// initialisers also fail if a field has no default.
template <class T, size_t... kIndices>
consteval size_t count_fields(std::index_sequence<kIndices...> /*indices*/) {
  constexpr size_t kCount = sizeof...(kIndices);
  if constexpr (kCount == 0 || requires { T{AnyField<kIndices>{}...}; }) {
    return kCount;
  } else {
    return count_fields<T>(std::make_index_sequence<kCount - 1>{});
  }
}

template <class Visitor, class... Fields>
void visit_all(Visitor& visit, Fields&... fields) {
  (visit(fields), ...);
}

}  // namespace detail

template <class T>
inline constexpr size_t kFieldCount =
    detail::count_fields<T>(std::make_index_sequence<CISTERN_FIELDS_LIMIT - 1>{});

/// Calls `visit` with each field of `record`, in order. A struct with more than 32 fields does not
/// compile.
template <class T, class Visitor>
void for_each_field([[maybe_unused]] T& record, [[maybe_unused]] Visitor visit) {
  using Record = std::remove_const_t<T>;
  static_assert(std::is_aggregate_v<Record> &&
                (kFieldCount<Record> > 0 || std::is_empty_v<Record>));
#define CISTERN_VISIT_FIELDS(unused, count, data)                 \
  if constexpr (kFieldCount<Record> == (count)) {                 \
    auto& [BOOST_PP_ENUM_PARAMS(count, field)] = record;          \
    detail::visit_all(visit, BOOST_PP_ENUM_PARAMS(count, field)); \
  }
  BOOST_PP_REPEAT_FROM_TO(1, CISTERN_FIELDS_LIMIT, CISTERN_VISIT_FIELDS, ~)
#undef CISTERN_VISIT_FIELDS
#undef CISTERN_FIELDS_LIMIT
}

}  // namespace cistern
