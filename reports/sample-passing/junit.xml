<?xml version='1.0' encoding='utf-8'?>
<testsuites name="Under test: handlers hardened, server reference, client reference">
  <testsuite name="wavetank" tests="6" failures="0" errors="0" skipped="0">
    <testcase classname="canary" name="stuck-reservation" />
    <testcase classname="canary" name="producer-state-apart" />
    <testcase classname="scenario" name="offload/crashes">
      <system-out>Under test: handlers hardened
no-lost-message                 held in 960 cases
no-duplicate-message            held in 889 cases
history-is-prefix               held in 280 cases
archive-before-reclaim          held in 828 cases
archive-immutable               held in 828 cases
sealed-reservation              held in 262 cases
hot-state-bounded               held in 40 cases
backlog-drains                  not checked: the scenario does not set `check_backlog`
archive-writes-bounded          not checked: the scenario has fewer than 10 `writers`
append-never-waits-for-archive  not checked: the scenario does not set `hang_archive`
eventually-delivered            held in 1,240 cases
fails-only-for-cause            held in 365 cases</system-out>
    </testcase>
    <testcase classname="scenario" name="offload/burst">
      <system-out>Under test: handlers hardened
no-lost-message                 held in 1,584 cases
no-duplicate-message            held in 1,600 cases
history-is-prefix               held in 120 cases
archive-before-reclaim          held in 1,574 cases
archive-immutable               held in 1,574 cases
sealed-reservation              held in 209 cases
hot-state-bounded               held in 40 cases
backlog-drains                  not checked: the scenario does not set `check_backlog`
archive-writes-bounded          held in 789 cases
append-never-waits-for-archive  not checked: the scenario does not set `hang_archive`
eventually-delivered            held in 1,720 cases
fails-only-for-cause            held in 946 cases
                                16 unjudged: a fault may have made the call fail</system-out>
    </testcase>
    <testcase classname="scenario" name="offload/slow-archive">
      <system-out>Under test: handlers hardened
no-lost-message                 held in 960 cases
no-duplicate-message            held in 960 cases
history-is-prefix               held in 200 cases
archive-before-reclaim          held in 880 cases
archive-immutable               held in 880 cases
sealed-reservation              held in 285 cases
hot-state-bounded               held in 40 cases
backlog-drains                  held in 40 cases
archive-writes-bounded          not checked: the scenario has fewer than 10 `writers`
append-never-waits-for-archive  held in 240 cases
eventually-delivered            held in 1,160 cases
fails-only-for-cause            held in 588 cases</system-out>
    </testcase>
    <testcase classname="scenario" name="streams/producers">
      <system-out>Under test: server reference, client reference
no-lost-message           held in 469 cases
idempotent-producer       held in 505 cases
epoch-fencing             held in 32 cases
atomic-append             held in 336 cases
stable-offsets            held in 457 cases
gapless-read              held in 76 cases
payload-intact            held in 63 cases
true-eof                  held in 77 cases
complete-catch-up         not exercised: no run came to a case of it
closed-is-final           not exercised: no run came to a case of it
delete-is-final           not exercised: no run came to a case of it
expires-on-time           not exercised: no run came to a case of it
fork-isolation            not exercised: no run came to a case of it
linearizable              held in 742 cases
complete-answers          held in 677 cases
fails-only-for-cause      held in 801 cases
refuses-bad-requests      not exercised: no run came to a case of it
prompt-live-reads         not exercised: no run came to a case of it
caches-move-on            held in 72 cases
tail-not-cached           held in 41 cases
up-to-date-at-tail        held in 77 cases
pending-append-unchanged  held in 125 cases
honours-retry-after       not exercised: no run came to a case of it
eventually-delivered      held in 1,008 cases</system-out>
    </testcase>
  </testsuite>
</testsuites>