"""Every file that Shardwright reads or writes goes through here, and from here through fsspec."""
