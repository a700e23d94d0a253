// Compiles only if the core's declarations of OpenSSL are those of the headers that come with Node.

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <type_traits>

#include "openssl.h"

namespace millrace::openssl {

// NOLINTBEGIN(bugprone-macro-parentheses, misc-redundant-expression): the arguments are names and types.
#define CHECK_FUNCTION(name, signature) static_assert(std::is_same_v<decltype(::name), signature>, #name);
#define CHECK_CONSTANT(name, value) static_assert((name) == (value), #name);
MILLRACE_OPENSSL_FUNCTIONS(CHECK_FUNCTION)
MILLRACE_OPENSSL_CONSTANTS(CHECK_CONSTANT)
// NOLINTEND(bugprone-macro-parentheses, misc-redundant-expression)

}  // namespace millrace::openssl
