// The encoding of every stored record: Protocol Buffers' wire format, with no schema file.
//
// A record is a plain struct, and each field is tagged with its position. A field that a record
// lacks keeps its default, so old records stay readable under three rules:
//
//   - A new field goes at the end of its struct, with a default that is right for old records.
//   - No field is removed, moved or given another type.
//   - Enums and variants grow at their end too.
//
// A tag that the struct does not have comes from a later release. Such a record is refused, since
// rewriting it would drop that field. Messages use the faster encoding of wire.hpp, in which a
// struct cannot gain fields.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "common/encoding/wire.hpp"

namespace cistern::tagged {

using Tag = protozero::pbf_tag_type;
using wire::Scalar;
using wire::Textual;

/// Writes the fields of one message. A list or an optional is a message with each item under tag 1,
/// and a variant is one with a single field, tagged by its alternative.
class Writer {
 public:
  explicit Writer(std::string& bytes) : message_(bytes) {}

  template <class T>
  void put(Tag tag, const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      message_.add_double(tag, value);
    } else if constexpr (Scalar<T>) {
      message_.add_uint64(tag, static_cast<uint64_t>(value));
    } else if constexpr (Textual<T>) {
      put(tag, value.text());
    } else {
      Writer fields(*this, tag);
      Tag next = 0;
      for_each_field(value, [&](const auto& field) { fields.put(++next, field); });
    }
  }
  void put(Tag tag, const std::string& text) { message_.add_string(tag, text); }
  template <class T>
  void put(Tag tag, const std::vector<T>& items) {
    if constexpr (Scalar<T>) {
      put_bytes(tag, std::as_bytes(std::span(items)));
    } else if (items.empty()) {
      put_bytes(tag, {});
    } else {
      Writer list(*this, tag);
      for (const T& item : items) list.put(1, item);
    }
  }
  template <class T>
  void put(Tag tag, const std::optional<T>& value) {
    value ? Writer(*this, tag).put(1, *value) : put_bytes(tag, {});
  }
  template <class... Ts>
  void put(Tag tag, const std::variant<Ts...>& value) {
    const auto alternative = static_cast<Tag>(value.index() + 1);
    std::visit([&](const auto& held) { Writer(*this, tag).put(alternative, held); }, value);
  }
  template <class T>
  void put(Tag tag, const Result<T>& result) {
    result ? Writer(*this, tag).put(1, *result) : Writer(*this, tag).put(2, result.error());
  }

 private:
  Writer(Writer& parent, Tag tag) : message_(parent.message_, tag) {}

  /// Writes a length-delimited field. Empty messages use it too, since protozero would leave them
  /// out.
  void put_bytes(Tag tag, ByteView bytes) {
    const std::string_view text = text_of(bytes);
    message_.add_bytes(tag, text.data(), text.size());
  }

  protozero::pbf_writer message_;
};

/// Reads the fields of one message. Throws protozero::exception if the bytes are malformed.
class Reader {
 public:
  struct UnknownTag : protozero::exception {};

  explicit Reader(protozero::data_view bytes) : message_(bytes) {}

  /// Reads a message that has at most one item, into `value`.
  template <class T>
  void get_only(T& value) {
    while (next(1) != 0) get(value);
  }

 private:
  /// Moves to the next field and returns its tag, or 0 at the end. Throws if the tag is above
  /// `last`.
  Tag next(size_t last) {
    if (!message_.next()) return 0;
    if (message_.tag() > last) throw UnknownTag();
    return message_.tag();
  }
  protozero::pbf_reader& expect(protozero::pbf_wire_type type) {
    if (message_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    return message_;
  }
  protozero::data_view get_bytes() {
    return expect(protozero::pbf_wire_type::length_delimited).get_view();
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      value = expect(protozero::pbf_wire_type::fixed64).get_double();
    } else if constexpr (Scalar<T>) {
      value = static_cast<T>(expect(protozero::pbf_wire_type::varint).get_uint64());
    } else if constexpr (Textual<T>) {
      value = T::parse(get_bytes().to_string());
    } else {
      Reader fields(get_bytes());
      while (const Tag tag = fields.next(kFieldCount<T>)) {
        Tag candidate = 0;
        for_each_field(value, [&](auto& field) {
          if (++candidate == tag) fields.get(field);
        });
      }
    }
  }
  void get(std::string& text) { text = get_bytes().to_string(); }
  template <class T>
  void get(std::vector<T>& items) {
    const protozero::data_view bytes = get_bytes();
    items.clear();
    if constexpr (Scalar<T>) {
      if (bytes.size() % sizeof(T) != 0) throw protozero::invalid_length_exception();
      items.resize(bytes.size() / sizeof(T));
      if (!items.empty()) std::memcpy(items.data(), bytes.data(), bytes.size());
    } else {
      for (Reader list(bytes); list.next(1) != 0;) list.get(items.emplace_back());
    }
  }
  template <class T>
  void get(std::optional<T>& value) {
    value.reset();
    for (Reader item(get_bytes()); item.next(1) != 0;) item.get(value.emplace(T{}));
  }
  template <class... Ts>
  void get(std::variant<Ts...>& value) {
    Reader held(get_bytes());
    const Tag tag = held.next(sizeof...(Ts));
    if (tag == 0) throw protozero::end_of_buffer_exception();
    Tag candidate = 0;
    ((++candidate == tag ? held.get(value.template emplace<Ts>()) : void()), ...);
  }
  template <class T>
  void get(Result<T>& result) {
    std::variant<T, Error> held;
    get(held);
    std::visit([&](auto& either) { result = std::move(either); }, held);
  }

  protozero::pbf_reader message_;
};

template <class T>
Bytes encode(const T& record) {
  std::string bytes;
  Writer(bytes).put(1, record);
  return copy_of(bytes_of(bytes));
}

/// Decodes a record. ENOTSUP if a later release wrote it, and EBADMSG if the bytes are not a T.
template <class T>
Result<T> decode(ByteView bytes) try {
  if (bytes.empty()) return fail(EBADMSG);
  T record{};
  const std::string_view text = text_of(bytes);
  Reader({text.data(), text.size()}).get_only(record);
  return record;
} catch (const Reader::UnknownTag&) {
  return fail(ENOTSUP, "a later version of Cistern wrote it, and this one cannot read all of it");
} catch (const protozero::exception&) {
  return fail(EBADMSG);
}

}  // namespace cistern::tagged
