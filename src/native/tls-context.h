#pragma once

#include <memory>
#include <string>

#include "bytes.h"
#include "openssl.h"

namespace millrace {

/// Mirrored in core/addon.ts.
struct TlsSettings {
  /// Both in PEM. Intermediate certificates follow the node's own.
  std::string cert;
  std::string key;
  std::string passphrase;
  /// The path of a PEM file, or empty. If `cert` has no intermediate certificates, they are looked for there.
  std::string issuersFile;
  /// Lists in OpenSSL's syntax: for TLS 1.2 and earlier, for TLS 1.3, and for the key exchange. If one of the last two
  /// is empty, OpenSSL's default applies.
  std::string ciphers;
  std::string cipherSuites;
  std::string groups;
  /// 80 secret bytes, with which session tickets are sealed.
  Bytes ticketKeys;
  /// As on the wire, where TLS 1.2 is 0x0303.
  int minVersion = 0;
  int maxVersion = 0;
};

/// A certificate, and the keys of the session tickets that are issued under it. Its sessions may outlive it.
using TlsContext = std::shared_ptr<openssl::Context>;

/// Null if OpenSSL refuses the settings, and then `takeTlsError` says why.
TlsContext makeTlsContext(const TlsSettings& settings);

/// The reason for OpenSSL's last failure, as a static string. It empties this thread's queue of errors, where Node
/// would find them and take them for its own.
const char* takeTlsError();

}  // namespace millrace
