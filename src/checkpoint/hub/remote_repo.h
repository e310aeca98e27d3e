#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "checkpoint/hub.h"
#include "checkpoint/hub/backoff.h"
#include "checkpoint/hub/transport.h"

namespace tandem {

struct RepoListing {
  std::string commit;
  std::set<std::string, std::less<>> files;
};

struct RemoteFile {
  std::string commit;
  std::string name;
  std::string hash;  // SHA-256 of the bytes, or git's SHA-1 of the blob
  std::uint64_t size = 0;
};

// One model on the hub. Its failures are HubErrors.
class RemoteRepo {
 public:
  using PieceSink = std::function<void(std::uint64_t offset, std::string_view piece)>;

  RemoteRepo(std::string id, const HubOptions& options);

  // The commit that the revision stands for. With a time limit there is only one attempt.
  RepoListing list(std::optional<std::chrono::milliseconds> time_limit);
  RemoteFile describe(const std::string& commit, const std::string& name);
  // Makes one attempt to read from `offset` to the end. If the server ignores ranges, the pieces
  // start at 0 instead.
  void read(const RemoteFile& file, std::uint64_t offset, const PieceSink& sink);
  // Extends `start`, which holds the first bytes of the file, to `size` of them.
  void read_start(const RemoteFile& file, std::uint64_t size, std::string& start);
  Backoff backoff() const { return Backoff(options_.patience); }

 private:
  std::string file_url(const std::string& commit, const std::string& name) const;
  [[noreturn]] void fail_for(const HubReply& reply, std::string_view file) const;

  std::string id_;
  const HubOptions& options_;
  HubTransport transport_;
};

}  // namespace tandem
