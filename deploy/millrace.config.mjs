// A node behind one proxy, for compose.yaml and millrace.service. Until you add `rules`, any user may do anything.
export default {
  auth: { jwt: { secret: process.env.MILLRACE_SECRET } },
  admin: ({ user }) => user.role === 'admin',
  trustProxy: 1,
};
