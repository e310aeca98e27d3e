#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "assembly/options.h"
#include "assembly/spread_forecast.h"
#include "base/error.h"
#include "checkpoint/hub.h"
#include "cluster/front/options.h"
#include "cluster/messages.h"
#include "http/server.h"
#include "service/limits.h"

namespace tandem {

enum class LayoutGoal { kBalanced, kOneStream, kManyStreams };

struct ModelFlags {
  std::string model;  // a hub id or a folder
  std::string revision = "main";
  std::optional<std::filesystem::path> chat_template;
  std::optional<std::string> hub_cache;
  std::vector<std::string> adapters;   // each [NAME=]PATH_OR_ID[@REVISION]
  std::optional<std::string> drafter;  // a hub id or a folder
  EngineOptions engine;
  ClusterOptions cluster;
  std::optional<LayoutGoal> layout_goal;  // by which the layout is to be chosen

  bool has_ranks() const { return engine.layout.ranks() > 1 || !cluster.hosts.empty(); }
};

struct ServeFlags {
  std::vector<std::string> further_models;
  std::optional<std::filesystem::path> models_dir;
  std::optional<double> memory_gib;  // for all of them
  std::string host = "127.0.0.1";
  int port = 8080;
  std::vector<std::string> api_keys;
  std::optional<std::string> api_key_file;
  std::optional<std::string> tls_certificate;
  std::optional<std::string> tls_key;
  std::vector<std::string> aliases;
  std::vector<std::string> tgi_adapters;  // in addition to ModelFlags::adapters
  ApiLimits limits;
  HttpOptions http;
  bool json_log = false;
  bool log_polls = false;
  std::vector<std::string> notes;  // on how TGI's flags were taken

  bool has_several_models() const { return !further_models.empty() || models_dir; }
};

struct ChatFlags {
  std::optional<std::string> system;
  SamplingOverrides sampling;
  std::optional<int> max_tokens;
  std::optional<std::uint64_t> seed;
  bool no_history = false;
};

struct BatchFlags {
  std::string in;
  std::string out;
  SamplingOverrides sampling;
};

struct PullFlags {
  std::vector<std::string> models;
  std::string revision = "main";
  std::string role = "model";
};

struct PlanFlags {
  bool json = false;
  std::optional<double> link_gigabits;  // between imagined hosts like this one
  SampleLoad load;
};

struct BenchFlags {
  std::vector<int> thread_counts;  // several ask for a scaling table
  int prompt_tokens = 512;
  int output_tokens = 64;
  int streams = 16;
  int repeats = 3;
  bool json = false;
  bool exactness = false;
  std::optional<std::string> url;  // of another server, to try that on
  std::optional<std::string> api_key;
};

struct QuantizeFlags {
  std::filesystem::path out;
  std::optional<std::filesystem::path> text;  // else the model's own samples
  int tokens = 16384;
};

struct RecordFlags {
  std::filesystem::path prompts;  // an object whose "prompts" are like chat requests
  std::filesystem::path data;
  int tokens = 0;
  int reply_tokens = 0;
};

class ModelUnavailable : public Error {
 public:
  using Error::Error;
};

// The command has done all of its work, and found faults in what it was given.
class FinishedWithFaults : public Error {
 public:
  using Error::Error;
};

struct FoundModel {
  std::filesystem::path folder;  // or a GGUF file
  std::optional<Origin> on_hub;
  EngineOptions engine;  // the flags', with the drafter's folder

  std::string commit() const { return on_hub ? on_hub->revision : ""; }
};

// The environment's, with the flags' folder for downloads.
HubOptions hub_options(const ModelFlags& flags);

// Finds or downloads the checkpoint and its drafter, or throws ModelUnavailable. A model that
// cannot run here is refused before its weights come. Other hosts fetch their own.
FoundModel find_checkpoint(const ModelFlags& flags);
// The same, but it may be an embedder or a reranker too.
FoundModel find_served_checkpoint(const ModelFlags& flags);
// The same, for a folder that need hold only config.json, or the header of a GGUF file.
FoundModel find_config(const ModelFlags& flags);

// What ranks need to find the same files.
Setup make_setup(const ModelFlags& flags, const FoundModel& found);

// Starts a rank on each host to measure them, and gives the best layout for the flags' goal.
Layout choose_layout(const ModelFlags& flags);

// Finds or downloads the adapters. No two may share a name, nor have one of the model's.
std::vector<AdapterSource> find_adapters(const ModelFlags& flags, std::vector<std::string> aliases);

// For --version.
std::string describe_build();
// Prints some that are downloaded, and some that would fit in memory.
void suggest_models(const ModelFlags& flags);

void run_serve(const ModelFlags& model, const ServeFlags& flags);
void run_chat(const ModelFlags& model, const ChatFlags& flags);
void run_batch(const ModelFlags& model, const BatchFlags& flags);
void run_pull(HubOptions hub, const PullFlags& flags);
void run_list(const std::filesystem::path& cache, bool only_names);
void run_rm(const std::filesystem::path& cache, const std::vector<std::string>& models,
            WeightCacheOptions packs);
void run_plan(const ModelFlags& model, const PlanFlags& flags);
void run_bench(ModelFlags model, BenchFlags flags);
void run_exactness(const ModelFlags& model, const BenchFlags& flags);
// Without `model`, it takes the first that the server lists.
void run_server_exactness(const std::string& model, const BenchFlags& flags);
void run_cache(WeightCacheOptions options, bool clear);
void run_quantize(ModelFlags model, const QuantizeFlags& flags);
// These two take the words behind the command's name.
[[noreturn]] void run_train_drafter(std::span<char*> arguments);
[[noreturn]] void run_verify(std::span<char*> arguments);
// These two read a job of src/verifier/tandem_side.py, and print a JSON object for it.
void run_trace_text(const ModelFlags& flags, const std::filesystem::path& job_file);
void run_trace_model(const ModelFlags& flags, const std::filesystem::path& job_file);
void run_record_states(const ModelFlags& flags, const RecordFlags& record);

}  // namespace tandem
