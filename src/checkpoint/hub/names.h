#pragma once

#include <string_view>

namespace tandem {

// These names become parts of paths and URLs, and come from the user or from the hub. Those that
// pass need no escaping, and cannot leave the folder that they are joined to.

// NAME or OWNER/NAME.
bool is_repo_id(std::string_view text);
bool is_revision(std::string_view text);
bool is_file_name(std::string_view text);
// File names with slashes between them.
bool is_relative_path(std::string_view text);
// 40 lower-case hex digits: a commit, or the hash of a file that git stores itself.
bool is_sha1(std::string_view text);
// 64 lower-case hex digits: the hash of a file in LFS.
bool is_sha256(std::string_view text);

}  // namespace tandem
