"""Starting, following and stopping the processes that train."""
