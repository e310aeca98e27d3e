#include <algorithm>

#include "base/log.h"
#include "base/resources.h"
#include "checkpoint/hub.h"
#include "cli/commands.h"

namespace tandem {
namespace {

std::filesystem::path resolve(const std::string& location, const std::string& revision,
                              HubContent content, const ModelFlags& flags) {
  HubOptions hub = HubOptions::from_environment();
  hub.revision = revision;
  if (flags.hub_cache) hub.cache = *flags.hub_cache;
  hub.content = content;
  hub.check_config = [&](const std::filesystem::path& folder) {
    make_plan(read_model_spec(folder, flags.engine.spec_options()), flags.engine,
              available_memory());
  };
  try {
    return resolve_model(location, hub);
  } catch (const Error& error) {
    throw ModelUnavailable(error.what());
  }
}

struct AdapterFlag {
  std::string name;
  std::string location;
  std::string revision = "main";
};

AdapterFlag parse_adapter(std::string text) {
  text.erase(0, text.find_first_not_of(' '));  // as it follows a comma
  const std::size_t equals = text.find('=');
  AdapterFlag flag{.location = equals == text.npos ? text : text.substr(equals + 1)};
  std::error_code ignored;
  if (const std::size_t at = flag.location.rfind('@');
      at != text.npos && !std::filesystem::exists(flag.location, ignored)) {
    flag.revision = flag.location.substr(at + 1);
    flag.location.resize(at);
    if (std::filesystem::exists(flag.location, ignored)) {
      fail("{} is on this machine, so it has no revision", printable(flag.location));
    }
  }
  flag.name = equals == text.npos ? flag.location : text.substr(0, equals);
  if (flag.name.empty() || flag.location.empty() || printable(flag.name) != flag.name) {
    fail("'{}' is no adapter. Give NAME=PATH, or NAME=ID for one on the hub", printable(text));
  }
  return flag;
}

}  // namespace

std::filesystem::path find_checkpoint(const ModelFlags& flags) {
  return resolve(flags.model, flags.revision, HubContent::kModel, flags);
}

std::filesystem::path find_config(const ModelFlags& flags) {
  return resolve(flags.model, flags.revision, HubContent::kConfig, flags);
}

std::vector<AdapterSource> find_adapters(const ModelFlags& flags,
                                         std::vector<std::string> aliases) {
  std::vector<std::string> taken = std::move(aliases);
  taken.push_back(flags.model);
  std::vector<AdapterSource> adapters;
  for (const std::string& text : flags.adapters) {
    const auto [name, location, revision] = parse_adapter(text);
    if (std::ranges::count(taken, name) > 0) {
      fail("the name {} is given twice. Each adapter needs one of its own", name);
    }
    if (name == "tgi" || name == "dummy") {
      fail("TGI's clients call the base model {}. Give the adapter another name", name);
    }
    taken.push_back(name);
    try {
      adapters.push_back({name, resolve(location, revision, HubContent::kAdapter, flags)});
    } catch (const ModelUnavailable& error) {
      fail("adapter {}: {}", name, error.what());
    }
  }
  return adapters;
}

}  // namespace tandem
