# frozen_string_literal: true

module Ragent
  # A file of entries that hold for one build of Ruby. Each is read only when it is asked for.
  # Ruby trusts bytecode blindly, so the file must be ours alone, and each entry whole.
  class CacheFile
    FORMAT = 2
    # A file that has only just changed could change again within the same tick of the clock.
    SETTLING_SECONDS = 2

    class << self
      # What changes whenever the file does. Nil if there is none.
      def stamp(path)
        stat = File.stat(path)
        changed_at = stat.ctime
        # overlayfs numbers a directory anew whenever the kernel has dropped it from its cache.
        inode = stat.directory? ? 0 : stat.ino
        [changed_at.to_i, changed_at.nsec, inode, stat.size].pack('q4')
      rescue SystemCallError
        nil
      end

      def settled?(stamp, now = Time.now)
        stamp.nil? || now.to_i - stamp.unpack1('q') >= SETTLING_SECONDS
      end

      def header
        @header ||= begin
          _, build_settings = $LOAD_PATH.resolve_feature_path('rbconfig')
          build = ['/proc/self/exe', build_settings].map { |path| stamp(path.to_s)&.unpack1('H*') }
          "ragent bytecode #{FORMAT}, #{RUBY_DESCRIPTION}, #{build.join(' ')}\n".b
        end
      end
    end

    def initialize(path)
      @path = path
      # By key: the entry's offset, size and checksum, and the stamp of what it was made from.
      @table = read_table || {}
    end

    def keys
      @table.keys
    end

    def stamp_of(key)
      @table[key]&.last
    end

    # A damaged file is removed, so that the next run makes it anew.
    def [](key)
      offset, size, checksum = @table[key]
      return unless offset

      bytes = @file.pread(size, @start + offset)
      bytes.sum(62) == checksum ? bytes : discard(@path)
    rescue SystemCallError, IOError
      discard(@path)
    end

    # `entries` has each key's stamp and bytes.
    def replace(entries)
      temporary = "#{@path}.ragent-tmp"
      table = table_of(entries)
      discard(temporary)
      File.open(temporary, 'wbx', 0o600) do |file|
        file.write(CacheFile.header, "#{table.bytesize} #{table.sum(62)}\n", table)
        entries.each_value { |_, bytes| file.write(bytes) }
        file.fsync
      end
      File.rename(temporary, @path)
    rescue SystemCallError
      discard(temporary)
    end

    private

    def table_of(entries)
      offset = 0
      table = entries.transform_values do |stamp, bytes|
        offset += bytes.bytesize
        [offset - bytes.bytesize, bytes.bytesize, bytes.sum(62), stamp]
      end
      Marshal.dump(table)
    end

    def read_table
      @file = File.open(@path, File::RDONLY | File::NOFOLLOW | File::NONBLOCK, binmode: true)
      stat = @file.stat
      return unless stat.file? && stat.owned? && stat.mode.nobits?(0o077) && @file.gets == CacheFile.header

      size, checksum = @file.gets.to_s.split.map(&:to_i)
      table = @file.read(size.to_i.clamp(0, stat.size))
      @start = @file.pos
      Marshal.load(table) if table && table.sum(62) == checksum # rubocop:disable Security/MarshalLoad -- checked
    rescue SystemCallError, ArgumentError, TypeError
      nil
    end

    def discard(path)
      File.unlink(path)
      nil
    rescue SystemCallError
      nil
    end
  end
end
