# frozen_string_literal: true

module Ragent
  # Lets fact files wait for their commands side by side. Facts are not written for threads, so only one at a time
  # runs Ruby code: it gives up its turn once a command has started, and only if it left the process as it was.
  class Turns
    # Facter's own way of running a command.
    module Waiting
      attr_accessor :ragent_turns

      def popen3e(*command)
        block_given? ? super { |*pipes| ragent_turns.pass { yield(*pipes) } } : super
      end
    end

    def initialize(limit)
      @limit = defined?(Facter::Core::Execution::Popen3) ? limit : 1
      @turn = Mutex.new
      @progress = ConditionVariable.new
      # By fact or file: the thread that is on it. By thread: the fact or file that it waits for.
      @owners = {}
      @wanted = {}
      return unless @limit > 1

      Facter::Core::Execution::Popen3.singleton_class.prepend(Waiting)
      Facter::Core::Execution::Popen3.ragent_turns = self
    end

    # Yields each fact of each file.
    def each(facts_by_file, &block)
      return facts_by_file.values.flatten.each(&block) if @limit < 2 || facts_by_file.size < 2 || @turn.locked?

      @usual = surroundings
      queue = facts_by_file.to_a
      Array.new(@limit) { Thread.new { @turn.synchronize { work(queue, block) } } }.each(&:join)
    end

    def pass
      return yield unless @turn.owned? && surroundings == @usual

      begin
        @turn.unlock
        yield
      ensure
        Thread.handle_interrupt(Object => :never) { @turn.lock unless @turn.owned? }
      end
    end

    # Resolves a fact once no other thread is in its file, whose facts may share variables.
    def alone_on(fact, file, &block)
      return yield unless @turn.owned?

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

    def surroundings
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
        @progress.broadcast
      end
    end

    # Does not wait where that would close a circle of threads. A wait for a file gives way to one for a fact.
    def wait_for(key)
      while @owners.key?(key) && !leads_here?(key)
        @progress.broadcast unless @wanted[Thread.current] == key
        @wanted[Thread.current] = key
        @progress.wait(@turn)
      end
    ensure
      @wanted.delete(Thread.current)
    end

    def leads_here?(key)
      facts_only = key.first == :fact
      (@limit + 1).times do
        return true if @owners[key] == Thread.current

        key = @wanted[@owners[key]]
        return false if key.nil? || (facts_only && key.first != :fact)
      end
      false
    end
  end
end
