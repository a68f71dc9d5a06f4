# frozen_string_literal: true

module Ragent
  # Lets fact files wait for their commands side by side. Facts are not written for threads, so only one at a time
  # runs Ruby code: it releases the lock once a command has started, and only if it left the process as it was.
  class FactThreads
    # Facter's own way of running a command.
    module UnlockWhileWaiting
      attr_accessor :ragent_threads

      def popen3e(*command)
        return super unless block_given?

        super { |*pipes| ragent_threads.unlocked { yield(*pipes) } }
      end
    end

    def initialize(limit)
      @limit = defined?(Facter::Core::Execution::Popen3) ? limit : 1
      @lock = Mutex.new
      @changed = ConditionVariable.new
      # By fact or file: the thread that is on it. By thread: the fact or file that it waits for.
      @owners = {}
      @waits_for = {}
      return unless @limit > 1

      Facter::Core::Execution::Popen3.singleton_class.prepend(UnlockWhileWaiting)
      Facter::Core::Execution::Popen3.ragent_threads = self
    end

    # Yields each fact of each file.
    def each(facts_by_file, &block)
      return facts_by_file.values.flatten.each(&block) if @limit < 2 || facts_by_file.size < 2 || @lock.locked?

      @initial_state = process_state
      queue = facts_by_file.to_a
      threads = Array.new(@limit) { Thread.new { @lock.synchronize { work(queue, block) } } }
      threads.each(&:join)
    end

    def unlocked
      return yield unless @lock.owned? && process_state == @initial_state

      begin
        @lock.unlock
        yield
      ensure
        Thread.handle_interrupt(Object => :never) { @lock.lock unless @lock.owned? }
      end
    end

    # Resolves a fact once no other thread is in its file, whose facts may share variables.
    def exclusively(fact, file, &block)
      return yield unless @lock.owned?

      wait_for([:file, file])
      wait_for([:fact, fact])
      owning([:file, file]) { owning([:fact, fact], &block) }
    end

    private

    def work(queue, block)
      until queue.empty?
        file, facts = queue.shift
        wait_for([:file, file])
        owning([:file, file]) { facts.each(&block) }
      end
    end

    # If it can't be read, it equals no other.
    def process_state
      [ENV.to_h, Dir.pwd, Process.euid, Process.egid, File.umask]
    rescue SystemCallError
      Object.new
    end

    def owning(key)
      return yield if @owners.key?(key)

      begin
        @owners[key] = Thread.current
        yield
      ensure
        @owners.delete(key)
        @changed.broadcast
      end
    end

    # Does not wait where that would be a deadlock. A wait for a file gives way to one for a fact.
    def wait_for(key)
      while @owners.key?(key) && !would_deadlock?(key)
        @changed.broadcast unless @waits_for[Thread.current] == key
        @waits_for[Thread.current] = key
        @changed.wait(@lock)
      end
    ensure
      @waits_for.delete(Thread.current)
    end

    def would_deadlock?(key)
      facts_only = key.first == :fact
      (@limit + 1).times do
        return true if @owners[key] == Thread.current

        key = @waits_for[@owners[key]]
        return false if key.nil? || (facts_only && key.first != :fact)
      end
      false
    end
  end
end
