<?xml version='1.0' encoding='utf-8'?>
<testsuites name="Under test: handlers original">
  <testsuite name="wavetank" tests="4" failures="3" errors="0" skipped="0">
    <testcase classname="canary" name="stuck-reservation" />
    <testcase classname="scenario" name="offload/crashes">
      <failure message="history-is-prefix: A reader that follows the read contract skips &quot;m3&quot;.">FAIL offload/crashes  seed 24  history-is-prefix
A reader that follows the read contract skips "m3".

  1  clients   append m1..m6       ok
  2  restate   offloadPrefix 0..0  ok
  3  restate   applyOffload 0..0   ok
  4  restate   append m7           set history/segment/2 to {"messages":["m7"]}
                                   at impl/wavetank_impl/offload/state.py:76 from original.py:24
  5  endpoint  append m7           crashes, down for 1 ms  &lt;- fault
  6  restate   history r1          gets a copy of the state
                                   ^ between two writes of append m7, which has yet to set history/meta
  7  reader-2  history r1          archive.messageCount=2, recent=[m4, m5, m6, m7]

     expected  [m1, m2, m3, m4, m5, m6, m7]
     got       [m1, m2, m4, m5, m6, m7]
     rule      Every read of the history (the archived messages, then the recent ones) gives the conversation from its start, in the order of the appends, with no gap and no repeat
     source    Section "Read contract" (MUST) of the comment that opens the published offload.ts

In the result folder, wherever it is now:
replay: wavetank replay offload-crashes/history-is-prefix-24.json</failure>
      <system-out>Under test: handlers original
no-lost-message                 held in 960 cases
no-duplicate-message            held in 889 cases
history-is-prefix               broken in 3 runs
archive-before-reclaim          held in 830 cases
archive-immutable               held in 830 cases
sealed-reservation              held in 228 cases
hot-state-bounded               held in 40 cases
backlog-drains                  not checked: the scenario does not set `check_backlog`
archive-writes-bounded          not checked: the scenario has fewer than 10 `writers`
append-never-waits-for-archive  not checked: the scenario does not set `hang_archive`
eventually-delivered            held in 1,240 cases
fails-only-for-cause            held in 381 cases</system-out>
    </testcase>
    <testcase classname="scenario" name="offload/burst">
      <failure message="no-lost-message: &quot;m4&quot; was acknowledged, but a later history does not have it.; hot-state-bounded: Offloading has stopped with 6 messages in state.">FAIL offload/burst  seed 0  no-lost-message
"m4" was acknowledged, but a later history does not have it.

  1  restate    append m1      set history/segment/0 to {"messages":["m1"]}
                               ^ left half done: other calls of append go on to set history/meta
                               at impl/wavetank_impl/offload/state.py:76 from original.py:24
  2  operator   append m1      kills it  &lt;- fault
  3  writer-20  append m1      409 killed
  4  harness    append m2..m5  ok, and likewise offloadPrefix 0..1; applyOffload 0..1
  5  harness    history last   archive.messageCount=3, recent=[m5]

     expected  [m1, m2, m3, m4, m5]
     got       [m1, m2, m3, m5]
     rule      Once an append is acknowledged, every later read of the history has its message
     source    Section "Read contract" (MUST) of the comment that opens the published offload.ts

In the result folder, wherever it is now:
replay: wavetank replay offload-burst/no-lost-message-0.json

FAIL offload/burst  seed 13  hot-state-bounded
Offloading has stopped with 6 messages in state.

  1  writer-17  append m1           ok
  2  restate    append m2           set history/segment/0 to {"messages":["m1","m2"]}, set history/meta (messageSequence=2, tailSegment=1, offload={"firstSegment":0,"lastSegment":0}), send offloadPrefix 0..0
                                    ^ offloadPrefix 0..0 is stopped for good before it has changed any state
                                    at impl/wavetank_impl/offload/original.py:32
  3  writer-6   append m2           ok
  4  operator   offloadPrefix 0..0  kills it  &lt;- fault
  5  restate    offloadPrefix 0..0  409 killed
  6  harness    append m3..m5       ok
  7  restate    append m6           set history/segment/2 to {"messages":["m5","m6"]}, set history/meta (messageSequence=6, tailSegment=3)
  8  harness    append m6           ok

     expected  fewer than 2 messages in the state of "chat"
     got       6 messages: [m1, m2, m3, m4, m5, m6]
               no invocation is at work on it
     rule      Offloading goes on: after the faults stop and two more segments fill, Restate's state holds fewer messages than set off an offload
     source    Section "What is stored" (SHOULD) of the comment that opens the published offload.ts

In the result folder, wherever it is now:
replay: wavetank replay offload-burst/hot-state-bounded-13.json</failure>
      <system-out>Under test: handlers original
no-lost-message                 broken in 1 run
no-duplicate-message            held in 1,600 cases
history-is-prefix               held in 119 cases
archive-before-reclaim          held in 1,368 cases
archive-immutable               held in 1,368 cases
sealed-reservation              held in 179 cases
hot-state-bounded               broken in 7 runs
backlog-drains                  not checked: the scenario does not set `check_backlog`
archive-writes-bounded          held in 722 cases
append-never-waits-for-archive  not checked: the scenario does not set `hang_archive`
eventually-delivered            held in 1,720 cases
fails-only-for-cause            held in 1,034 cases
                                15 unjudged: a fault may have made the call fail</system-out>
    </testcase>
    <testcase classname="scenario" name="offload/slow-archive">
      <failure message="backlog-drains: Offloading has stopped with 4 messages in state.; history-is-prefix: A reader that follows the read contract skips &quot;m2&quot;.">FAIL offload/slow-archive  seed 0  backlog-drains
Offloading has stopped with 4 messages in state.

  1  harness  the archive hangs
  2  harness  append m1..m6       ok
  3  harness  the archive answers again
  4  restate  offloadPrefix 0..0  ok
  5  restate  applyOffload 0..0   ok

     expected  fewer than 4 messages in the state of "chat"
     got       4 messages: [m3, m4, m5, m6]
               no invocation is at work on it
     rule      After the faults stop, the messages that are due for the archive are offloaded without waiting for another append
     source    Section "What is stored" (SHOULD) of the comment that opens the published offload.ts

In the result folder, wherever it is now:
replay: wavetank replay offload-slow-archive/backlog-drains-0.json

FAIL offload/slow-archive  seed 20  history-is-prefix
A reader that follows the read contract skips "m2".

  1  clients   append m1..m4       ok
  2  restate   offloadPrefix 0..0  ok
  3  restate   applyOffload 0..0   ok
  4  restate   append m5           set history/segment/2 to {"messages":["m5"]}
                                   at impl/wavetank_impl/offload/state.py:76 from original.py:24
  5  network   append m5           breaks the connection to the endpoint  &lt;- fault
  6  restate   history r1          gets a copy of the state
                                   ^ between two writes of append m5, which has yet to set history/meta
  7  reader-2  history r1          archive.messageCount=1, recent=[m3, m4, m5]

     expected  [m1, m2, m3, m4, m5]
     got       [m1, m3, m4, m5]
     rule      Every read of the history (the archived messages, then the recent ones) gives the conversation from its start, in the order of the appends, with no gap and no repeat
     source    Section "Read contract" (MUST) of the comment that opens the published offload.ts

In the result folder, wherever it is now:
replay: wavetank replay offload-slow-archive/history-is-prefix-20.json</failure>
      <system-out>Under test: handlers original
no-lost-message                 held in 960 cases
no-duplicate-message            held in 960 cases
history-is-prefix               broken in 3 runs
archive-before-reclaim          held in 880 cases
archive-immutable               held in 880 cases
sealed-reservation              held in 220 cases
hot-state-bounded               held in 40 cases
backlog-drains                  broken in 40 runs
archive-writes-bounded          not checked: the scenario has fewer than 10 `writers`
append-never-waits-for-archive  held in 240 cases
eventually-delivered            held in 1,160 cases
fails-only-for-cause            held in 598 cases</system-out>
    </testcase>
  </testsuite>
</testsuites>