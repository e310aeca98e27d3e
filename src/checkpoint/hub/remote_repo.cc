#include "checkpoint/hub/remote_repo.h"

#include <charconv>
#include <utility>

#include "checkpoint/hub/documents.h"
#include "checkpoint/hub/names.h"

namespace tandem {
namespace {

constexpr std::size_t kMaxListingBytes = 64 << 20;

template <typename... Args>
[[noreturn]] void fail_hub(fmt::format_string<Args...> format, Args&&... args) {
  throw HubError(fmt::format(format, std::forward<Args>(args)...));
}

template <typename Attempt>
auto with_retries(Backoff backoff, const Attempt& attempt) {
  while (true) {
    try {
      return attempt();
    } catch (const TransientHubError& error) {
      backoff.wait_after(error);
    }
  }
}

std::string escape_revision(std::string_view revision) {
  std::string escaped;
  for (const char c : revision) escaped += c == '/' ? "%2F" : std::string(1, c);
  return escaped;
}

std::string unquote_etag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  if (etag.starts_with('"')) etag.remove_prefix(1);
  if (etag.ends_with('"')) etag.remove_suffix(1);
  return std::string(etag);
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  std::uint64_t size = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return size;
}

}  // namespace

RemoteRepo::RemoteRepo(std::string id, const HubOptions& options)
    : id_(std::move(id)), options_(options), transport_(options) {}

RepoListing RemoteRepo::list(std::optional<std::chrono::milliseconds> time_limit) {
  const auto attempt = [&] {
    std::string body;
    const HubReply reply = transport_.send({
        .url = fmt::format("{}/api/models/{}/revision/{}", options_.endpoint, id_,
                           escape_revision(options_.revision)),
        .time_limit = time_limit,
        .on_body =
            [&](const HubReply&, std::string_view piece) {
              body += piece;
              if (body.size() > kMaxListingBytes) fail_hub("the listing of {} is too long", id_);
            },
    });
    if (reply.status != 200) fail_for(reply, "");
    return body;
  };
  auto listing = parse_listing(time_limit ? attempt() : with_retries(backoff(), attempt));
  if (!listing) {
    fail_hub("the hub's answer for {} is no listing of a model. Check HF_ENDPOINT and any proxy",
             id_);
  }
  return std::move(*listing);
}

RemoteFile RemoteRepo::describe(const std::string& commit, const std::string& name) {
  // The hub states a file's hash on its redirect. The ETag of the storage behind it is another.
  std::string hash;
  const auto follow = [&](const HubReply& redirect) {
    if (hash.empty()) hash = unquote_etag(redirect.header("x-linked-etag"));
    return hash.empty() || redirect.header("x-linked-size").empty();
  };
  const HubReply reply = with_retries(backoff(), [&] {
    return transport_.send({.url = file_url(commit, name), .head = true, .follow = follow});
  });
  if (reply.status != 200 && reply.redirect.empty()) fail_for(reply, name);

  if (hash.empty()) hash = unquote_etag(reply.header("x-linked-etag"));
  if (hash.empty()) hash = unquote_etag(reply.header("etag"));
  auto size = parse_size(reply.header("x-linked-size"));
  if (!size && reply.redirect.empty()) size = parse_size(reply.header("content-length"));
  if (!size || !(is_sha1(hash) || is_sha256(hash))) {
    fail_hub("the hub gives no size or hash to verify {} with. Check HF_ENDPOINT and any proxy",
             name);
  }
  return {.commit = commit, .name = name, .hash = hash, .size = *size};
}

void RemoteRepo::read(const RemoteFile& file, std::uint64_t offset, const PieceSink& sink) {
  std::optional<std::uint64_t> position;
  const HubReply reply = transport_.send({
      .url = file_url(file.commit, file.name),
      .from_byte = offset,
      .on_body =
          [&](const HubReply& head, std::string_view piece) {
            if (!position) position = head.status == 206 ? offset : 0;
            if (*position + piece.size() > file.size) {
              fail_hub("the hub sends more of {} than its size. Check HF_ENDPOINT and any proxy",
                       file.name);
            }
            sink(*position, piece);
            *position += piece.size();
          },
  });
  if (reply.status != 200 && reply.status != 206) fail_for(reply, file.name);
  if (position != file.size) throw TransientHubError(fmt::format("{} ends early", file.name));
}

void RemoteRepo::read_start(const RemoteFile& file, std::uint64_t size, std::string& start) {
  // Thrown to hang up on a server that ignores ranges.
  struct Enough : std::exception {};
  const auto attempt = [&] {
    bool first_piece = true;
    const auto append = [&](const HubReply& head, std::string_view piece) {
      if (std::exchange(first_piece, false) && head.status != 206) start.clear();
      const std::size_t room = size - start.size();
      start += piece.substr(0, room);
      if (piece.size() > room) throw Enough();
    };
    const HubReply reply = transport_.send({.url = file_url(file.commit, file.name),
                                            .from_byte = start.size(),
                                            .last_byte = size - 1,
                                            .on_body = append});
    if (reply.status != 200 && reply.status != 206) fail_for(reply, file.name);
    if (start.size() < size) throw TransientHubError(fmt::format("{} ends early", file.name));
  };
  for (Backoff waits = backoff(); start.size() < size;) {
    try {
      attempt();
    } catch (const Enough&) {
      return;
    } catch (const TransientHubError& error) {
      waits.wait_after(error);
    }
  }
}

std::string RemoteRepo::file_url(const std::string& commit, const std::string& name) const {
  return fmt::format("{}/{}/resolve/{}/{}", options_.endpoint, id_, commit, name);
}

void RemoteRepo::fail_for(const HubReply& reply, std::string_view file) const {
  const std::string_view code = reply.header("x-error-code");
  const bool denied = reply.status == 401 || reply.status == 403;
  const std::string_view token_remedy =
      options_.token.empty() ? "set HF_TOKEN"
                             : "check that your token (HF_TOKEN) is valid and may read it";
  // A gated model can be listed by anyone, but not read.
  if (code == "GatedRepo" || (denied && !file.empty())) {
    fail_hub("{} is gated. Accept its terms at https://huggingface.co/{}, and {}", id_, id_,
             token_remedy);
  }
  if (code == "RevisionNotFound" ||
      (reply.status == 404 && code.empty() && file.empty() && options_.revision != "main")) {
    fail_hub("the hub has no revision {} of {}. Give --revision a branch, a tag or a commit",
             options_.revision, id_);
  }
  if ((denied || reply.status == 404) && file.empty()) {
    fail_hub(
        "{} is neither a folder nor a model that the hub offers (HTTP {}). Check the spelling; if "
        "it is private, {}",
        id_, reply.status, token_remedy);
  }
  fail_hub("the hub answers with HTTP status {} for {}/{}. Check HF_ENDPOINT, or try again later",
           reply.status, id_, file);
}

}  // namespace tandem
