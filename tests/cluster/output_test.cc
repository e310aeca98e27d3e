// The lines are those that Open MPI 4.1 and 5, OpenSSH and the shells print.

#include <gmock/gmock.h>

#include "cluster/front/job_output.h"
#include "cluster/front/probe_output.h"
#include "cluster/rank_arguments.h"
#include "cluster/relay.h"

namespace tandem {
namespace {

TEST(JobOutput, NamesADeathInTheWordsOfEitherOpenMpi) {
  for (const std::vector<std::string>& lines :
       {std::vector<std::string>{
            "mpirun noticed that process rank 1 with PID 0 on node b exited on signal 9 (Killed)."},
        {"prterun noticed that process rank 1 with PID 7 on node b exited on",
         "signal 9 (Killed)."}}) {
    JobOutput output(Placement{{}, {"a", "u@b"}});
    for (const std::string& line : lines) output.take(line);
    EXPECT_EQ(output.fault(), "rank 1 (u@b) exited on signal 9 (Killed)");
  }
}

TEST(JobOutput, NamesALostHostByEitherOfItsNames) {
  for (const std::string node : {"192.0.2.3", "beta"}) {
    JobOutput output(Placement{{}, {"a", "192.0.2.3"}});
    output.learn_own_names({"alpha", "beta"});
    output.take("  Remote daemon: [prterun-front-7@0,2] on node " + node);
    EXPECT_THAT(output.fault().value_or(""), testing::StartsWith("rank 1 (192.0.2.3) is lost"));
  }
}

std::string fault_of_probe(const std::vector<std::string>& lines, bool succeeded) {
  ProbeOutput output("b", "/opt/tandem-rank");
  for (const std::string& line : lines) output.take(line);
  return output.fault_at_end(succeeded).value_or("none");
}

TEST(ProbeOutput, OnlyTheSameReleaseIsReady) {
  const std::string answer = fmt::format("{}{}", kReleaseLine, release());
  EXPECT_EQ(fault_of_probe({"Welcome to b", answer}, true), "none");
  EXPECT_THAT(fault_of_probe({answer + "x"}, true), testing::HasSubstr("the releases differ: b"));
  EXPECT_THAT(fault_of_probe({}, true), testing::HasSubstr("b has an earlier one"));
}

TEST(ProbeOutput, NamesTheFirstCauseAndQuotesTextAsText) {
  const std::pair<const char*, const char*> cases[] = {
      {"bash: line 1: orted: command not found", "b lacks this machine's Open MPI"},
      {"bash: line 1: /usr/bin/prted: No such file or directory", "b lacks this machine's Open"},
      {"u@b: Permission denied (publickey).", "Run `ssh-copy-id b`"},
      {"ssh: connect to host b port 22: Connection timed out", "b is out of reach"},
      {"r: error while loading shared libraries: {host}.so",
       "b lacks a library (r: error while "
       "loading shared libraries: {host}.so)"},
      {"something new", "no rank can be started on b: mpirun: something new"}};
  for (const auto& [line, message] : cases) {
    EXPECT_THAT(fault_of_probe({line, "ORTE was unable to reliably start daemons."}, false),
                testing::HasSubstr(message));
  }
}

}  // namespace
}  // namespace tandem
