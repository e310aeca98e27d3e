#include <algorithm>

#include "assembly/deployment.h"
#include "base/log.h"
#include "checkpoint/drafter_files.h"
#include "checkpoint/hub.h"
#include "checkpoint/hub/names.h"
#include "cli/commands.h"
#include "model/encoder/encoder_spec.h"
#include "service/model_card.h"

namespace tandem {

HubOptions hub_options(const ModelFlags& flags) {
  HubOptions hub = HubOptions::from_environment();
  if (flags.hub_cache) hub.cache = *flags.hub_cache;
  return hub;
}

namespace {

enum class Encoders { kRefused, kTaken };

// Returns whether it is an embedder or a reranker.
bool check_encoder(const Checkpoint& checkpoint, Encoders encoders) {
  if (!is_encoder(checkpoint)) return false;
  if (encoders == Encoders::kRefused)
    fail("this model embeds or reranks, and does not generate text. Only `tandem serve` runs it");
  read_encoder_spec(checkpoint);
  return true;
}

std::filesystem::path resolve(const std::string& location, const std::string& revision,
                              HubContent content, const ModelFlags& flags,
                              const EngineOptions& engine = {},
                              Encoders encoders = Encoders::kRefused) {
  HubOptions hub = hub_options(flags);
  hub.revision = revision;
  hub.content = content;
  hub.check_config = [&](const std::filesystem::path& folder) {
    if (content == HubContent::kDrafter) return;
    const Checkpoint checkpoint(folder);
    if (check_encoder(checkpoint, encoders)) return;
    ModelSpec spec = read_model_spec(checkpoint, engine.spec_options());
    spec.mtp.reset();  // only the weights can tell whether there is one
    check_layout(spec, engine.layout);
    checkpoint.document("tokenizer_config.json");  // a GGUF header refuses an unknown tokenizer
    // Only the ranks know what their GPUs and hosts hold.
    const bool ranks_look_for_gpus =
        flags.has_ranks() && engine.device.may_take_gpus() && cuda::has_driver();
    if (flags.cluster.hosts.empty() && !ranks_look_for_gpus)
      Deployment({checkpoint, engine, spec}).plan();
  };
  try {
    return resolve_model(location, hub);
  } catch (const Error& error) {
    throw ModelUnavailable(error.what());
  }
}

FoundModel find_model(const ModelFlags& flags, HubContent content, Encoders encoders) {
  FoundModel found{.engine = flags.engine};
  DraftOptions& draft = found.engine.draft;
  if (flags.drafter && !draft.enabled) log_warning("--drafter has no effect with --speculate off");
  if (flags.drafter && draft.enabled) {
    draft.drafter = resolve(*flags.drafter, "main", HubContent::kDrafter, flags);
  }
  const auto find = [&](const std::string& location, const std::string& revision) {
    found.folder = resolve(location, revision, content, flags, found.engine, encoders);
    const Origin origin = origin_of(found.folder, hub_options(flags));
    std::error_code ignored;
    const bool from_hub = !std::filesystem::exists(location, ignored) && is_sha1(origin.revision);
    found.on_hub = from_hub ? std::optional(origin) : std::nullopt;
  };
  find(flags.model, flags.revision);

  const auto heads = read_medusa_folder(found.folder);
  if (!heads) {
    check_encoder(Checkpoint(found.folder), encoders);
    return found;
  }
  // A config alone does not bring the heads of a whole model.
  if (!draft.drafter && (heads->base_model || content != HubContent::kConfig))
    draft.drafter = found.folder;
  if (!heads->base_model) return found;
  if (found.on_hub && !is_repo_id(*heads->base_model)) {
    fail(
        "these heads name '{}' as their model, which is no hub id. Give the model, and them as "
        "--drafter",
        printable(*heads->base_model));
  }
  log_info("these are Medusa heads for {}", printable(*heads->base_model));
  find(*heads->base_model, "main");
  return found;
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

HubContent content_to_run(const ModelFlags& flags) {
  return flags.cluster.hosts.empty() ? HubContent::kModel : HubContent::kText;
}

}  // namespace

FoundModel find_checkpoint(const ModelFlags& flags) {
  return find_model(flags, content_to_run(flags), Encoders::kRefused);
}

FoundModel find_served_checkpoint(const ModelFlags& flags) {
  return find_model(flags, content_to_run(flags), Encoders::kTaken);
}

FoundModel find_config(const ModelFlags& flags) {
  return find_model(flags, HubContent::kConfig, Encoders::kRefused);
}

Setup make_setup(const ModelFlags& flags, const FoundModel& found) {
  check_layout(read_model_spec(Checkpoint(found.folder), found.engine.spec_options()),
               found.engine.layout);
  const HubOptions hub = hub_options(flags);
  // Local ranks have no network, and need none.
  bool needs_hub = false;
  const auto origin = [&](const std::filesystem::path& folder) {
    Origin each = flags.cluster.hosts.empty() ? Origin{std::filesystem::absolute(folder)}
                                              : origin_of(folder, hub);
    needs_hub |= is_sha1(each.revision);
    return each;
  };
  Setup setup;
  setup.model = origin(found.folder);
  for (const AdapterSource& adapter : found.engine.adapters)
    setup.adapters.push_back(origin(adapter.folder));
  if (const auto& drafter = found.engine.draft.drafter) setup.drafter = origin(*drafter);
  setup.hub = {hub.endpoint, needs_hub ? hub.token : "", hub.offline, flags.hub_cache};
  setup.engine = found.engine;
  setup.digests = digest_outline(found.folder, found.engine, "the front");
  merge_digests(setup.digests, digest_weights(found.folder, any_tensor, "the front"));
  return setup;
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
    if (is_placeholder_name(name)) {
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
