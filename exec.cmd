@rem The scripts in package.json that start a server begin with "exec". Without it, the sh of Debian stays between npm
@rem and the server, and a SIGTERM ends only the shell. cmd.exe has no such command, so npm on Windows runs this file.
@%*
