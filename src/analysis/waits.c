#include "analysis/waits.h"

#include <string.h>

#include "base/array.h"

#define WAIT(name, state, reason, scope)                                     \
    {                                                                        \
        name, SIGHT_STATE_##state, SIGHT_REASON_##reason, SIGHT_WAIT_##scope \
    }

// Names are without "Thread::", which older Rubies leave out.
const struct sight_wait sight_waits[] = {
    WAIT("", IO, IO, ALWAYS),

    WAIT("Kernel#sleep", IDLE, SLEEP, ALWAYS),
    WAIT("Kernel.sleep", IDLE, SLEEP, ALWAYS),
    WAIT("sleep", IDLE, SLEEP, ALWAYS),
    WAIT("Thread.stop", IDLE, SLEEP, ALWAYS),

    WAIT("Queue#pop", IDLE, QUEUE, ALWAYS),
    WAIT("Queue#shift", IDLE, QUEUE, ALWAYS),
    WAIT("Queue#deq", IDLE, QUEUE, ALWAYS),
    WAIT("SizedQueue#pop", IDLE, QUEUE, ALWAYS),
    WAIT("SizedQueue#shift", IDLE, QUEUE, ALWAYS),
    WAIT("SizedQueue#deq", IDLE, QUEUE, ALWAYS),
    WAIT("SizedQueue#push", IO, QUEUE, ALWAYS),
    WAIT("SizedQueue#<<", IO, QUEUE, ALWAYS),
    WAIT("SizedQueue#enq", IO, QUEUE, ALWAYS),
    WAIT("Ractor.receive", IDLE, QUEUE, ALWAYS),
    WAIT("Ractor.receive_if", IDLE, QUEUE, ALWAYS),
    WAIT("Ractor.recv", IDLE, QUEUE, ALWAYS),
    WAIT("Ractor.select", IDLE, QUEUE, ALWAYS),
    WAIT("Ractor.yield", IDLE, QUEUE, ALWAYS),
    WAIT("Ractor#receive", IDLE, QUEUE, ALWAYS),
    WAIT("Ractor::Port#receive", IDLE, QUEUE, ALWAYS),

    WAIT("Thread#join", IDLE, JOIN, ALWAYS),
    WAIT("Thread#value", IDLE, JOIN, ALWAYS),
    WAIT("Ractor#take", IDLE, JOIN, ALWAYS),
    WAIT("Ractor#join", IDLE, JOIN, ALWAYS),
    WAIT("Ractor#value", IDLE, JOIN, ALWAYS),
    WAIT("Process.wait", IDLE, JOIN, ALWAYS),
    WAIT("Process.wait2", IDLE, JOIN, ALWAYS),
    WAIT("Process.waitpid", IDLE, JOIN, ALWAYS),
    WAIT("Process.waitpid2", IDLE, JOIN, ALWAYS),
    WAIT("Process.waitall", IDLE, JOIN, ALWAYS),
    WAIT("Process::Status.wait", IDLE, JOIN, ALWAYS),

    WAIT("TCPServer#accept", IDLE, IO, ALWAYS),
    WAIT("TCPServer#sysaccept", IDLE, IO, ALWAYS),
    WAIT("UNIXServer#accept", IDLE, IO, ALWAYS),
    WAIT("UNIXServer#sysaccept", IDLE, IO, ALWAYS),
    WAIT("Socket#accept", IDLE, IO, ALWAYS),
    WAIT("Socket#sysaccept", IDLE, IO, ALWAYS),

    WAIT("Mutex#lock", LOCK, MUTEX, ALWAYS),
    WAIT("Mutex#synchronize", LOCK, MUTEX, ALWAYS),
    WAIT("Monitor#enter", LOCK, MUTEX, ALWAYS),
    WAIT("Monitor#mon_enter", LOCK, MUTEX, ALWAYS),
    WAIT("Monitor#synchronize", LOCK, MUTEX, ALWAYS),
    WAIT("Monitor#mon_synchronize", LOCK, MUTEX, ALWAYS),

    // Idle unless under application code.
    WAIT("ConditionVariable#wait", LOCK, CONDVAR, ALWAYS),
    WAIT("Mutex#sleep", LOCK, CONDVAR, ALWAYS),
    WAIT("Monitor#wait_for_cond", LOCK, CONDVAR, ALWAYS),

    WAIT("IO.select", IO, IO, EVENT_LOOP),
    WAIT("Kernel#select", IO, IO, EVENT_LOOP),
    WAIT("Kernel.select", IO, IO, EVENT_LOOP),
    WAIT("NIO::Selector#select", IO, IO, EVENT_LOOP),

    WAIT("IO::Event::Selector::EPoll#select", IDLE, IO, SCHEDULER),
    WAIT("IO::Event::Selector::URing#select", IDLE, IO, SCHEDULER),
    WAIT("IO::Event::Selector::Select#select", IDLE, IO, SCHEDULER),

    WAIT("Async::Pool::Controller#start_gardener", IDLE, SLEEP, SERVER),
    WAIT("GoodJob::CLI#start", IDLE, IO, SERVER),
    WAIT("GoodJob::Notifier#wait_for_notify", IDLE, IO, SERVER),
    WAIT("Pitchfork::HttpServer#monitor_sleep", IDLE, IO, SERVER),
    WAIT("Pitchfork::SelectWaiter#get_readers", IDLE, IO, SERVER),
    WAIT("Pitchfork::Waiter#get_readers", IDLE, IO, SERVER),
    WAIT("Puma::Cluster#run", IDLE, IO, SERVER),
    WAIT("Puma::Cluster::Worker#run", IDLE, IO, SERVER),
    WAIT("Puma::Reactor#select_loop", IDLE, IO, SERVER),
    WAIT("Puma::Server#handle_servers", IDLE, IO, SERVER),
    WAIT("Sidekiq::BasicFetch#retrieve_work", IDLE, QUEUE, SERVER),
    WAIT("Sidekiq::CLI#run", IDLE, IO, SERVER),
    WAIT("Sidekiq::Scheduled::Poller#wait", IDLE, SLEEP, SERVER),
    WAIT("SolidQueue::Processes::Interruptible#interruptible_sleep", IDLE, SLEEP, SERVER),
    WAIT("Unicorn::HttpServer#master_sleep", IDLE, IO, SERVER),
    WAIT("Unicorn::Waiter#get_readers", IDLE, IO, SERVER),
};

uint8_t sight_wait_find(const char *name)
{
    static const char prefix[] = "Thread::";
    if (strncmp(name, prefix, sizeof prefix - 1) == 0)
        name += sizeof prefix - 1;
    for (size_t row = 1; row < SIGHT_COUNT(sight_waits); row++) {
        if (sight_waits[row].name[0] == name[0] && strcmp(sight_waits[row].name, name) == 0)
            return (uint8_t)row;
    }
    return 0;
}
