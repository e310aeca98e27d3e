#include <algorithm>
#include <array>

#include "cli/flags.h"
#include "cluster/front/placement.h"

namespace tandem {
namespace {

constexpr const char* kHeading = "Several machines";
constexpr int kMostRanks = 256;

constexpr std::array<std::string_view, 3> kHostFileOptions = {"hostfile", "machinefile",
                                                              "default-hostfile"};
// These would put ranks where Tandem does not expect them.
constexpr std::array<std::string_view, 14> kPlacingOptions = {
    "H",       "host",     "n",  "np",  "c",      "N",       "npernode",
    "pernode", "rankfile", "rf", "app", "map-by", "rank-by", ":"};

// A host file is read here, since a job may have to start again without one of its hosts.
void take_mpirun_arguments(const std::vector<std::string>& texts, ClusterOptions& cluster) {
  std::vector<std::string> words;
  for (const std::string& text : texts)
    std::ranges::copy(CLI::detail::split_up(text), std::back_inserter(words));
#if CLI11_VERSION_MAJOR > 2 || CLI11_VERSION_MINOR >= 4
  CLI::detail::remove_quotes(words);  // which split_up did before
#endif
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::size_t dashes = std::min(word->find_first_not_of('-'), word->size());
    const std::string name = dashes > 0 || *word == ":" ? word->substr(dashes) : "";
    if (std::ranges::count(kPlacingOptions, name) > 0) {
      fail(
          "--mpirun-args cannot take {}. Give --hosts, --pipeline, --tensor-parallel and "
          "--context-parallel",
          *word);
    }
    if (std::ranges::count(kHostFileOptions, name) == 0) {
      cluster.mpirun_arguments.push_back(*word);
    } else if (++word == words.end()) {
      fail("--{} in --mpirun-args needs a file", name);
    } else if (cluster.hosts.empty()) {
      cluster.hosts = read_host_file(*word);
    }
  }
}

void settle_layout(bool stages_given, ModelFlags& model) {
  Layout& layout = model.engine.layout;
  const int hosts = static_cast<int>(model.cluster.hosts.size());
  const int split = static_cast<int>(layout.layer_split.size());
  std::ranges::for_each(model.cluster.hosts, check_host);
  if (model.layout_goal && hosts == 0)
    fail(
        "--layout chooses among hosts. Give --hosts, where localhost,localhost makes two local "
        "ranks");
  // Any model can be measured so, with a rank on each host.
  if (model.layout_goal) layout.tensor_size = hosts;
  if (!stages_given) layout.stages = split > 0 ? split : std::max(1, hosts / layout.stage_ranks());
  if (split > 0 && split != layout.stages) {
    fail("--layer-split has {} numbers, but --pipeline is {}. Give each stage's number of layers",
         split, layout.stages);
  }
  if (layout.ranks() > kMostRanks) {
    fail(
        "that makes {} ranks. Lower --pipeline, --tensor-parallel or --context-parallel, for at "
        "most {}",
        layout.ranks(), kMostRanks);
  }
  const std::vector<int> given = layout.tensor_split;
  if (given.empty() || std::ssize(given) == layout.stages * layout.tensor_size) return;
  if (std::ssize(given) != layout.tensor_size) {
    fail(
        "--tensor-split has {} numbers, but --tensor-parallel is {}. Give the size of each rank's "
        "share",
        given.size(), layout.tensor_size);
  }
  for (int stage = 1; stage < layout.stages; ++stage)
    layout.tensor_split.insert(layout.tensor_split.end(), given.begin(), given.end());
}

}  // namespace

void add_cluster_flags(CLI::App& command, ModelFlags& model) {
  Layout& layout = model.engine.layout;
  ClusterOptions& cluster = model.cluster;
  const CLI::Option* stages = add_count(command, "--pipeline", layout.stages, kMostRanks,
                                        "Stages, each with some of the layers [as the hosts allow]")
                                  ->group(kHeading);
  command
      .add_option("--layer-split", layout.layer_split,
                  "Each stage's number of layers, as 1,29 [measured]")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, 1 << 16).description(""))
      ->group(kHeading);
  const CLI::Option* shares =
      add_count(command, "--tensor-parallel", layout.tensor_size, kMostRanks,
                "Ranks that each hold a share of every matrix [1]")
          ->group(kHeading);
  command
      .add_option("--tensor-split", layout.tensor_split,
                  "The sizes of those shares, as 3,1 [by measured speed]")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, 1 << 16).description(""))
      ->group(kHeading);
  add_count(command, "--context-parallel", layout.group_size, kMostRanks,
            "Ranks in each stage, which share out a step's rows [1]")
      ->group(kHeading);
  add_count(command, "--context-parallel-min-tokens", layout.least_dealt_rows, kMostTokens,
            "A step with fewer rows runs whole on each of them [32]")
      ->group(kHeading);
  command
      .add_option_function<std::string>(
          "--context-parallel-cache",
          [&layout](const std::string& way) { layout.shards_cache = way == "sharded"; },
          "Whether each of them holds a part of the KV cache, or all of it [sharded]")
      ->check(CLI::IsMember({"sharded", "replicated"}))
      ->group(kHeading);
  command.add_option("--hosts", cluster.hosts, "Where the ranks run, as a,b [on this machine]")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->group(kHeading);
  command
      .add_option_function<std::string>(
          "--layout",
          [&model](const std::string& goal) {
            model.layout_goal = goal == "latency"      ? LayoutGoal::kOneStream
                                : goal == "throughput" ? LayoutGoal::kManyStreams
                                                       : LayoutGoal::kBalanced;
          },
          "Measure the hosts, and take the best layout overall, for one stream, or for many")
      ->check(CLI::IsMember({"auto", "latency", "throughput"}))
      ->excludes("--pipeline", "--layer-split", "--tensor-parallel", "--tensor-split",
                 "--context-parallel", "--context-parallel-cache")
      ->group(kHeading);
  const CLI::Option* mpirun =
      command.add_option("--mpirun-args", "Options for mpirun, as one argument; repeatable")
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
          ->group(kHeading);
  command
      .add_option("--rank-timeout", cluster.silence_limit,
                  "Seconds of silence after which a rank is taken for dead [10]")
      ->check([](const std::string& text) {
        const double value = std::strtod(text.c_str(), nullptr);
        return value >= 0.5 && value <= 86400 ? "" : "it must be from 0.5 to 86400";
      })
      ->group(kHeading);
  command
      .add_option("--max-restarts", cluster.max_restarts,
                  "In a row, before requests get an error [3]")
      ->check(CLI::Range(0, 1 << 20).description(""))
      ->group(kHeading);
  command.final_callback([&command, &model, stages, shares, mpirun] {
    if (command.count("--hosts") > 0 && model.cluster.hosts.empty()) check_host("");
    take_mpirun_arguments(mpirun->results(), model.cluster);
    if (Layout& given = model.engine.layout; shares->count() == 0 && !given.tensor_split.empty()) {
      if (given.stages > 1 || given.layer_split.size() > 1)
        fail("--tensor-split could be for one stage or for all. Give --tensor-parallel too");
      given.tensor_size = static_cast<int>(given.tensor_split.size());
    }
    settle_layout(stages->count() > 0, model);
  });
}

}  // namespace tandem
