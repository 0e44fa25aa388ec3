// AddressSanitizer refuses to start if any library is preloaded before it, lest that one replace
// malloc. This one does not, so it turns the check off. ASAN_OPTIONS still has the last word.

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }
